"""SBX's SAC, with its defaults, which are td_deep's. It prints its return, and its rate once compiled."""

import sys
import time

from sbx import SAC


def main(task: str, steps: int, warmup: int) -> None:
    sac = SAC("MlpPolicy", task, learning_starts=warmup, seed=0).learn(warmup + 20)
    began = time.perf_counter()
    sac.learn(steps, reset_num_timesteps=False)
    print("The last ten returns:", [round(each["r"]) for each in sac.ep_info_buffer or ()][-10:])
    print(steps / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
