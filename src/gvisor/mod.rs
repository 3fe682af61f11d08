//! gvisor
