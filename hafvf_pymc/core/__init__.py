"""The records that every layer shares: trials, parameters, units and components."""
