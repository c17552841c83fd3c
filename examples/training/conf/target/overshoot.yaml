_target_: pieces.Overshoot
period: 100
beyond: 0.1
