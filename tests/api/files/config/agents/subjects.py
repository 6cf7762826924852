from taskhand import Agent

sighted = Agent(name="sighted", model="sighted")
responses = Agent(name="responses", model="responses")
local = Agent(name="local", model="local")
