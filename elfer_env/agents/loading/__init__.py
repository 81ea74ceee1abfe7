"""From a name, a file or a user's class to an agent, and what identifies that agent."""
