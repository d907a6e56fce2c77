"""One module per command, each with a `main(arguments)`. agent.cli holds the table."""
