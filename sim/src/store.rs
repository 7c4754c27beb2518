//! What survives a host's crash.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::host::Shared;

/// A restartable host's disk: values by name, each durable once it has been put.
///
/// ```
/// use muslin::Host;
/// use muslin_sim::{Outage, World};
/// use std::time::Duration;
///
/// const SECOND: Duration = Duration::from_secs(1);
///
/// let mut world = World::new(0);
/// let host = world.restartable_host("a", |host, store| {
///     let found = store.get("note");
///     store.put("note", "from an earlier life");
///     host.sleep(10 * SECOND);
///     found
/// });
/// world.inject(Outage::crash("a").at(SECOND).lasting(SECOND));
/// world.run()?;
/// assert_eq!(host.join()?, Some("from an earlier life".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Store {
    values: Arc<Shared<BTreeMap<String, Vec<u8>>>>,
    restarts: u32,
}

impl Store {
    /// The value that was last put under `name`, in this life of the host or an earlier one.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        self.values.get().get(name).cloned()
    }

    /// Keeps `value` under `name`. A host that has crashed keeps nothing more, so a destructor
    /// cannot save its work.
    pub fn put(&self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        if !crate::runtime::has_crashed() {
            self.values.get().insert(name.into(), value.into());
        }
    }

    /// How often the host has restarted before this life.
    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    pub(crate) fn for_life(&self, restarts: u32) -> Self {
        Self { values: Arc::clone(&self.values), restarts }
    }
}
