"""A whole runtime, for a stack of linear layers with ReLUs between them. Its graph is an .npz."""
