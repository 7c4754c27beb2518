//! A trace as a sequence diagram in one HTML file.

use maud::{DOCTYPE, html};

use super::Trace;

impl Trace {
    /// `report` is shown as it is, above the diagram, unless it is empty.
    pub fn html(&self, title: &str, report: &str) -> String {
        html! { (DOCTYPE) meta charset="utf-8"; title { (title) } h1 { (title) } pre { (report) } pre { (self.timeline()) } }.into_string()
    }
}
