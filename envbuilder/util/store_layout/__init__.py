"""The store's layout. It is in `util` because layers below `store` keep their caches there too."""
