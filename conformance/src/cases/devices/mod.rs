//! Devices: listing and opening them, and what they say of themselves.

mod identity;
mod limits;
mod list;
mod queries;

groups!(list, identity, queries, limits);

use crate::kit::Source;

const SIDEWAY: Source = Source::stated("sideway 0.4.2, src/ibverbs/device.rs");
const DEVICE_LIST: Source = Source::stated("ibv_get_device_list(3)");
