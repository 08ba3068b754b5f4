"""What the reconcilers add to pods, and how they create, explain and end them."""
