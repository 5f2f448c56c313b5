"""The server's side of the OpenAI API: files, batches, and routing chats to workers."""
