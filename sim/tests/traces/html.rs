//! The sequence diagram.

use std::time::Duration;

use muslin_sim::{Fault, Outage, Packet, World};

use crate::scenes::{reused_buffer, star, trace, writes};

/// Each opening tag's name and attributes, without their values.
fn markup(html: &str) -> Vec<String> {
    let tags = html.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0);
    tags.map(|tag| tag.split('"').step_by(2).collect()).collect()
}

#[test]
fn text_of_the_user_adds_no_markup() {
    let page = |text: &'static str| {
        let mut world = World::new(1);
        world.host(text, move |_| panic!("{text}"));
        trace(world, [Outage::port_down(text).into()]).html()
    };
    let plain = page("plain");
    for hostile in ["<script>alert(1)</script>", "\" onclick=\"alert(1)", "</pre></title><!--"] {
        assert_eq!(markup(&page(hostile)), markup(&plain), "{hostile}");
    }
    assert!(page("<b>&amp;").contains("panicked: &lt;b&gt;&amp;amp;"));
}

#[test]
fn the_page_needs_nothing_else() {
    let html = trace(reused_buffer(0), [Fault::drop(Packet::ack())]).html();
    for outside in ["<script", "<link", "src=", "url(", "@import", "://"] {
        assert!(!html.contains(outside), "{outside}");
    }
    assert_eq!(html.matches("href=").count(), html.matches("href=\"#").count());
}

#[test]
fn losses_faults_and_findings_are_drawn() {
    let html = trace(reused_buffer(0), [Fault::drop(Packet::ack())]).html();
    let (header, diagram) = html.split_once("<main").unwrap();
    assert!(header.contains("<pre>buffer-reused: "));
    for part in ["class=\"arrow loss left\"", "drop the 1st ACK", "FINDING buffer-reused", "Fix: "]
    {
        assert_eq!(diagram.matches(part).count(), 1, "{part}");
    }
}

#[test]
fn an_outage_shades_its_lane_from_its_start_to_its_end() {
    let flap =
        Outage::port_down("node7").on(Packet::send().to("node7")).lasting(Duration::from_millis(1));
    let html = trace(star(20), [flap.into()]).html();
    assert_eq!(html.matches("class=\"lifeline\"").count(), 20);
    let grid_row = |class: &str| -> usize {
        let (_, row) = html.split_once(class).unwrap().0.rsplit_once("grid-row:").unwrap();
        row.split_once('"').unwrap().0.parse().unwrap()
    };
    let (start, end) = (grid_row("box fault"), grid_row("box healed") + 1);
    assert!(
        html.contains(&format!(
            "class=\"outage\" style=\"--at:7;--span:0;grid-row:{start}/{end}\""
        ))
    );
}

#[test]
fn a_long_run_is_cut_down_to_its_ends_and_its_faults() {
    let html = trace(writes(3000, 8), [Fault::drop(Packet::ack().nth(1500))]).html();
    let (header, diagram) = html.split_once("<main").unwrap();
    assert!(html.len() < 500_000 && header.contains("This shows 1500 of "));
    assert_eq!(diagram.matches("events are left out").count(), 2);
    for part in ["id=0 ", "id=1499 ", "drop the 1500th ACK", "id=2999 "] {
        assert!(diagram.contains(part), "{part}");
    }
}
