"""Files on disk: a workspace's store, models and published tables. Tasks reach them through `store.Store`."""
