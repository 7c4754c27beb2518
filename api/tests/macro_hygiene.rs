//! The exported macros take nothing from their caller's scope.

use std::time::Duration;

use muslin::backend::{Origin, Stamp};
use muslin::log::{Level, Log};
use muslin::{LocalKey, Operation, Payload, RemoteAddress, SendRequest, Sge};

const ENTRY: Sge = Sge { address: 0x1000, length: 16, key: LocalKey(5) };

/// Nothing is imported here, and every name that a careless macro would use means something else.
#[no_implicit_prelude]
#[allow(dead_code, unused_variables, unused_macros)]
mod hostile {
    mod fill {}
    mod muslin {}
    mod std {}
    struct Ok;
    struct Host;
    struct Operation;
    fn entry() {}
    fn descriptor() {}
    macro_rules! format_args {
        () => {};
    }
    macro_rules! fill_entry {
        () => {};
    }

    pub(super) fn fill<'a>(
        requests: &mut [::muslin::SendRequest<'a>; 7],
        write: ::muslin::Operation,
        target: ::muslin::RemoteAddress,
    ) {
        let (request, length, entries, desc) = ((), (), (), ());
        ::muslin::fill_entry!(requests[0], 1);
        ::muslin::fill_send!(requests[1], 1 + 1);
        ::muslin::fill_rdma!(requests[2], write, 3);
        ::muslin::fill_atomic!(requests[3], ::muslin::Operation::FetchAdd { target, add: 1 });
        ::muslin::fill_send_with_header!(requests[4], 5, &[super::ENTRY]).unwrap();
        ::muslin::fill_rdma_list!(requests[5], write, &[super::ENTRY; 2],).unwrap();
        ::muslin::fill_inline_put!(requests[6], target, b"put");
    }

    /// A descriptor needs a device, so the conformance suite runs this macro. Here it must compile.
    fn point<R: ::muslin::MemoryRegion>(
        request: &mut ::muslin::SendRequest<'_>,
        passed: &::muslin::Descriptor<R>,
    ) {
        let desc = ();
        ::muslin::fill_descriptor!(*request, passed);
    }

    pub(super) fn announce(machine: &super::Machine) {
        let (host, level) = ("mine", "also mine");
        ::muslin::log!(machine, ::muslin::log::Level::Info, "{host} and {level}");
    }
}

/// All that `log!` needs of a host.
struct Machine(Log);

impl Machine {
    fn log(&self) -> &Log {
        &self.0
    }
}

struct Fixed;

impl Origin for Fixed {
    fn stamp(&self) -> Stamp<'_> {
        Stamp { time: Duration::ZERO, host: "node1", pid: 1, thread: 0 }
    }
}

#[test]
fn the_fill_macros_work_among_names_that_mean_something_else() {
    let target = RemoteAddress::default();
    let mut requests = [SendRequest::send(ENTRY); 7];
    hostile::fill(&mut requests, Operation::Write(target), target);
    let sized = |length| Sge { length, ..ENTRY };
    assert_eq!(
        requests.each_ref().map(SendRequest::payload),
        [
            Payload::Entries(&[sized(1)]),
            Payload::Entries(&[sized(2)]),
            Payload::Entries(&[sized(3)]),
            Payload::Entries(&[sized(8)]),
            Payload::Entries(&[sized(5), ENTRY]),
            Payload::Entries(&[ENTRY, ENTRY]),
            Payload::Inline(b"put"),
        ]
    );
}

#[test]
fn a_message_captures_the_variables_of_its_caller() {
    let machine = Machine(Log::new(Fixed, None));
    let capture = machine.log().capture(Level::Info);
    hostile::announce(&machine);
    assert!(capture.text().ends_with("INFO  mine and also mine\n"), "{}", capture.text());
}
