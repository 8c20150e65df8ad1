"""What the engine works on: values, tokens, rule versions, matches and the present moment."""
