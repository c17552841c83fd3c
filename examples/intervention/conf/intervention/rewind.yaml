_target_: rewind.Rewind
period: 10000
