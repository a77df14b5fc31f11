"""What several families of checks are built on."""
