"""The OpenAI protocol, with agents as models: a translation to and from jobs and their events."""
