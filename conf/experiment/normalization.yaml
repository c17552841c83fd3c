# @package _global_
# Normalization in place of the target network: for TD on Baird, Q-learning on CartPole and SAC on Pendulum.
defaults:
  - override /family: deep
study: normalization
seeds: 8
steps: 20000
diagnostics:
  snapshots: 4
  evaluation_episodes: 5
vars:
  cheap_seeds: 24  # for Baird and CartPole
grid:
  neither, Baird: problem=baird network=mlp optimizer=sgd target=none seeds=${vars.cheap_seeds}
  target network, Baird: problem=baird network=mlp optimizer=sgd target=hard seeds=${vars.cheap_seeds}
  LayerNorm, Baird: problem=baird network=mlp optimizer=sgd target=none network.layer_norm=true seeds=${vars.cheap_seeds}
  LayerNorm and L2, Baird: problem=baird network=mlp optimizer=sgd target=none network.layer_norm=true optimizer.ridge=0.001 seeds=${vars.cheap_seeds}
  BatchNorm, Baird: problem=baird network=mlp optimizer=sgd rule=cross_td seeds=${vars.cheap_seeds}
  neither, CartPole: problem=cartpole target=none seeds=${vars.cheap_seeds}
  target network, CartPole: problem=cartpole target=hard seeds=${vars.cheap_seeds}
  LayerNorm, CartPole: problem=cartpole target=none network.layer_norm=true seeds=${vars.cheap_seeds}
  LayerNorm and L2, CartPole: problem=cartpole target=none network.layer_norm=true optimizer.ridge=0.001 seeds=${vars.cheap_seeds}
  BatchNorm, CartPole: problem=cartpole rule=cross_q_learning seeds=${vars.cheap_seeds}
  neither, Pendulum: problem=pendulum rule=sac target=none
  target network, Pendulum: problem=pendulum rule=sac target=polyak
  LayerNorm, Pendulum: problem=pendulum rule=sac target=none network.layer_norm=true
  LayerNorm and L2, Pendulum: problem=pendulum rule=sac target=none network.layer_norm=true optimizer.ridge=0.001
  BatchNorm, Pendulum: problem=pendulum rule=crossq
