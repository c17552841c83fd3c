app_name: td-deep
header: td-deep trains value functions by TD learning, a whole grid as one batch, and says which runs blow up.
footer: "`td-deep --cfg job` lists every setting, and `td-deep --hydra-help` Hydra's own flags."
template: |
  ${hydra.help.header}

    td-deep experiment=deadly_triad                       a whole study, with its figure
    td-deep problem=baird network=linear data=off_policy  one condition
    td-deep problem=cartpole target=none,hard seeds=16    a grid
    td-deep analyze problem=baird [--json]                what exact theory predicts
    td-deep falsify rule=td target=hard                   search for a problem on which it diverges
    td-deep explain OUT RUN_ID [--json]                   why a run blew up, and what to change
    td-deep branch OUT RUN_ID --at STEP KEY=VALUE...      sweep from a run's state
    td-deep board OUT                                     TensorBoard, opened at the Divergence tab
    td-deep report OUT                                    figures, tables and a page
    td-deep export OUT ID...                              single runs in TensorBoard
    td-deep rerun OUT RUN_ID                              one run again, densely logged
    td-deep bundle OUT FILE                               what a paper cites
    td-deep verify FILE                                   rerun a bundle and compare

  Choices (group=choice; a choice's own settings are group.name=value):

  $APP_CONFIG_GROUPS
  Common settings: gamma, steps, seeds, follow_up, optimizer.lr, rule.n, target.period, updates, dtype, device, out.
  Results go to outputs/; see them with `td-deep board`.

  ${hydra.help.footer}
