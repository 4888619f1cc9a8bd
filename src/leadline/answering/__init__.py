"""The request pipeline: classify a question, plan, execute, verify and build the answer."""
