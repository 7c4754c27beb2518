//! A recorded run, and the forms that people read it in.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use crate::World;

/// What happened in a world since [`World::record`].
///
/// The same seed gives the same trace, within one version of the model. The text and the HTML are
/// for people, and their layout may change between versions.
///
/// ```
/// use muslin_sim::World;
///
/// let mut world = World::new(7);
/// world.record();
/// world.host("a", |_| panic!("out of credit"));
/// assert!(world.run().is_err());
/// assert_eq!(world.trace().unwrap().outline(), "a  panicked: out of credit\n");
/// ```
#[derive(Clone)]
pub struct Trace {
    recording: Arc<muslin_fabric::Trace>,
    title: String,
    report: String,
}

impl World {
    /// What has happened so far, or `None` unless [`Self::record`] was called.
    pub fn trace(&self) -> Option<Trace> {
        Some(Trace {
            recording: Arc::new(self.recording()?),
            title: format!("Trace of seed {}", self.seed()),
            report: self.failure().map(ToString::to_string).unwrap_or_default(),
        })
    }
}

impl Trace {
    /// A line for each call, message, completion, event, fault and finding, with its time and its
    /// place in the source. The packets of one message share a line, and so do retries.
    pub fn timeline(&self) -> String {
        self.recording.timeline()
    }

    /// The timeline without times, sources, or packets that arrived: for a snapshot that should
    /// outlast edits of the file.
    pub fn outline(&self) -> String {
        self.recording.outline()
    }

    /// A sequence diagram in one file, under the report of the run's failure if it failed.
    pub fn html(&self) -> String {
        self.recording.html(&self.title, &self.report)
    }

    /// The packets as RoCEv2, for Wireshark. They are captured as they leave, lost ones included.
    pub fn pcap(&self) -> Vec<u8> {
        self.recording.pcap()
    }

    /// Writes `name.txt`, `name.html` and `name.pcap` into `folder`, which it creates if need be.
    pub fn save(&self, folder: impl AsRef<Path>, name: &str) -> io::Result<()> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(|error| naming("create", folder, &error))?;
        let write = |extension, bytes: &[u8]| {
            let path = folder.join(format!("{name}.{extension}"));
            fs::write(&path, bytes).map_err(|error| naming("write", &path, &error))
        };
        write("txt", self.timeline().as_bytes())?;
        write("html", self.html().as_bytes())?;
        write("pcap", &self.pcap())
    }

    /// The lines that best explain the end of the run, or its first finding.
    pub(crate) fn last_events(&self) -> Vec<String> {
        self.recording.last_events()
    }

    /// Sets what the HTML shows above the diagram.
    pub(crate) fn with_heading(self, title: &str, report: &str) -> Self {
        Self { title: title.to_owned(), report: report.to_owned(), ..self }
    }

    /// The first event that differs in more than a request's id or a payload, as a line of each.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<[String; 2]> {
        self.recording.first_difference(&other.recording)
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let records = self.recording.records.len();
        f.debug_struct("Trace")
            .field("title", &self.title)
            .field("records", &records)
            .finish_non_exhaustive()
    }
}

fn naming(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use muslin::Access;
    use muslin::prelude::*;

    use super::*;

    fn store(offset: usize, bytes: [u8; 4]) -> Trace {
        let mut world = World::new(1);
        world.record();
        world.host("a", move |host| {
            let domain = host.open_default_device().unwrap().create_protection_domain().unwrap();
            domain.register(64, Access::FULL).unwrap().write(offset, &bytes).unwrap();
            host.sleep(Duration::from_secs(1));
        });
        world.run().unwrap();
        world.trace().unwrap()
    }

    #[test]
    fn a_difference_is_named_with_its_host_and_line() {
        assert_eq!(store(0, [1; 4]).first_difference(&store(0, [2; 4])), None);
        let [ours, theirs] = store(0, [1; 4]).first_difference(&store(8, [1; 4])).unwrap();
        assert!(ours.contains("µs  a  store 4 B at mr0+0  sim/src/trace.rs:"), "{ours}");
        assert!(theirs.contains("µs  a  store 4 B at mr0+8  sim/src/trace.rs:"), "{theirs}");
    }

    #[test]
    fn the_last_events_leave_out_the_clearing_up() {
        let trace = store(0, [1; 4]);
        assert!(trace.timeline().contains("dereg_mr"));
        let [registers, stores] = &trace.last_events()[..] else { panic!("{}", trace.timeline()) };
        assert!(registers.contains("reg_mr mr0") && stores.contains("store 4 B"));
    }

    #[test]
    fn a_heading_is_shown_as_text() {
        let html = store(0, [1; 4]).with_heading("<u>title", "one\n<u>two").html();
        assert!(html.contains("<h1>&lt;u&gt;title</h1><pre>one\n&lt;u&gt;two</pre>"));
    }
}
