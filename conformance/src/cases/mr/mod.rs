//! Memory regions: registering them, the CPU's access, and the device's.

mod copies;
mod foreign;
mod registration;
mod traffic;

groups!(registration, copies, foreign, traffic);
