"""The subcommands that train and run models."""
