_target_: pieces.Cosine
steps: ${steps}
