//! Memory regions: registering them, the CPU's access, and the device's.

groups!(registration, copies, foreign, traffic);
