"""The notebooks' plumbing: experiments that no command needs."""
