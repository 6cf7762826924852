"""AG-UI, the protocol of CopilotKit and its kin: a thread is a conversation, and a new message a turn."""
