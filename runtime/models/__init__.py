"""Models as files, hub repositories and the zoo: opening, rewriting and saving them."""
