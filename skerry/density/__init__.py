"""From a table to mixtures: features, the targets' units, the networks, their training and the DDD head. No I/O."""
