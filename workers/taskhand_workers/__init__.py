"""The workers: Celery processes that run agents, step by recorded step."""
