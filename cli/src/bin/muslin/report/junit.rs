//! JUnit XML: a suite for each group. Only a pass is a success.

use anyhow::Result;
use muslin_conformance::{CaseReport, Report, Verdict};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::outline::{facts, groups, observations};

pub(super) fn render(report: &Report) -> Result<String> {
    let mut xml = quick_junit::Report::new("muslin conformance");
    let facts = facts(report);
    for (group, cases) in groups(report) {
        let mut suite = TestSuite::new(group);
        suite.add_properties(facts.iter().map(|(label, value)| (label.as_str(), value.as_str())));
        suite.add_test_cases(cases.into_iter().map(test_case));
        xml.add_test_suite(suite);
    }
    if let Some(incomplete) = &report.incomplete {
        // An error, so that no dashboard shows half a run as green.
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(format!("the run is incomplete: {}", incomplete.reason));
        status.set_description(format!("Not run:\n{}", incomplete.not_run.join("\n")));
        let mut suite = TestSuite::new("run");
        suite.add_test_case(TestCase::new("the run is complete", status));
        xml.add_test_suite(suite);
    }
    // The two characters that XML forbids and quick-junit lets through.
    Ok(xml.to_string()?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn test_case(case: &CaseReport) -> TestCase {
    let mut status = match case.result {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::skipped(),
    };
    status.set_message(format!("{}: {}", case.result, case.reason));
    status.set_type(case.result.to_string()).set_description(case.to_string());
    let mut test = TestCase::new(&case.name, status);
    test.set_classname(case.group());
    if !case.observed.is_empty() {
        test.set_system_out(Vec::from_iter(observations(case)).join("\n"));
    }
    test
}
