"""Who answers a call: a model, a coding agent, a command or a plug-in."""
