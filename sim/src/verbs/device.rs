//! A host's one device.

use std::sync::Arc;

use muslin::backend::{Call, Reporter};
use muslin::{DeviceInfo, Guid, Host, OpenDeviceError, TransportType};

use super::Opened;
use super::context::Context;
use crate::SimHost;

pub(super) const NAME: &str = "muslin0";

/// A simulated NIC.
#[derive(Clone, Debug)]
pub struct Device(SimHost);

impl Device {
    pub(super) fn new(host: SimHost) -> Self {
        Self(host)
    }
}

impl DeviceInfo for Device {
    fn name(&self) -> &str {
        NAME
    }

    fn guid(&self) -> Guid {
        self.0.nic().guid()
    }

    fn transport_type(&self) -> TransportType {
        TransportType::InfiniBand
    }
}

impl muslin::Device<SimHost> for Device {
    fn open(&self) -> Result<Context, OpenDeviceError> {
        let (world, nic) = (self.0.world, self.0.nic());
        let reporter = Reporter::new(self.0.log().clone(), Some(NAME.into()));
        let id = match world.call(|state| state.require_alive().map(|()| state.fabric.open(nic))) {
            Ok(id) => id,
            Err(errno) => return Err(reporter.failed(Call::OpenDevice, errno).into()),
        };
        reporter.succeeded(Call::OpenDevice);
        Ok(Context { device: self.clone(), opened: Arc::new(Opened { world, nic, id, reporter }) })
    }
}
