"""Problems: finite models, and environments that run on the device."""
