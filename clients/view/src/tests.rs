use stackwire_proto::terraform1::stacks::stack_change_progress::resource_instance_status::Status;
use stackwire_proto::terraform1::stacks::stack_change_progress::{
    ComponentInstances, Event as Progress, ExpansionUnknown, ResourceInstancePlannedChange, ResourceInstanceStatus,
    WaitingForLimit,
};
use stackwire_proto::terraform1::stacks::{ChangeType, ResourceInstanceObjectInStackAddr, StackChangeProgress};

use super::*;

/// Feeds a view one event a second.
#[derive(Default)]
struct Script {
    view: RunView,
    seconds: i64,
}

impl Script {
    fn send(&mut self, event: event::Event) -> &mut Self {
        let time = prost_types::Timestamp { seconds: self.seconds, nanos: 0 };
        self.view.fold(&Event { time: Some(time), event: Some(event), ..Event::default() });
        self.seconds += 1;
        self
    }

    fn phase(&mut self, phase: Phase, round: u32) -> &mut Self {
        self.send(event::Event::Status(RunStatus { phase: phase.into(), round, ..RunStatus::default() }))
    }

    fn progress(&mut self, event: Progress) -> &mut Self {
        self.send(event::Event::Progress(StackChangeProgress { event: Some(event) }))
    }

    fn plan(&mut self, name: &str, actions: &[ChangeType]) -> &mut Self {
        let actions = actions.iter().map(|&action| action.into()).collect();
        let change = ResourceInstancePlannedChange { addr: addr(name), actions, ..Default::default() };
        self.progress(Progress::ResourceInstancePlannedChange(change))
    }

    fn status(&mut self, name: &str, status: Status) -> &mut Self {
        let status = ResourceInstanceStatus { addr: addr(name), status: status.into(), ..Default::default() };
        self.progress(Progress::ResourceInstanceStatus(status))
    }

    fn running(&self) -> Vec<(String, Verb)> {
        self.view.round.running().map(|object| (object.label(), object.running().unwrap().verb)).collect()
    }

    fn steps(&self) -> (usize, usize) {
        let component = &self.view.round.components[0];
        (component.steps_done, component.steps)
    }
}

/// A deposed key follows a space.
fn addr(name: &str) -> Option<ResourceInstanceObjectInStackAddr> {
    let (resource, deposed_key) = name.split_once(' ').unwrap_or((name, ""));
    Some(ResourceInstanceObjectInStackAddr {
        component_instance_addr: "c".to_owned(),
        resource_instance_addr: resource.to_owned(),
        deposed_key: deposed_key.to_owned(),
        parts: None,
    })
}

#[test]
fn each_half_of_a_replacement_is_a_step() {
    let mut script = Script::default();
    script.phase(Phase::Planning, 1).plan("a", &[ChangeType::Delete, ChangeType::Create]).phase(Phase::Applying, 1);
    assert_eq!(script.status("a", Status::Applying).running(), [("c.a".to_owned(), Verb::Destroy)]);
    assert_eq!(script.status("a", Status::Applied).steps(), (1, 2));
    assert_eq!(script.status("a", Status::Applying).running(), [("c.a".to_owned(), Verb::Create)]);
    assert_eq!(script.status("a", Status::Applied).steps(), (2, 2));
}

#[test]
fn a_deposed_delete_can_end_under_the_current_address() {
    let mut script = Script::default();
    script.phase(Phase::Planning, 1).plan("a", &[ChangeType::Create, ChangeType::Delete]).phase(Phase::Applying, 1);
    script.status("a", Status::Applying).status("a", Status::Applied).status("a 0badf00d", Status::Applying);
    assert_eq!(script.running(), [("c.a (deposed 0badf00d)".to_owned(), Verb::Destroy)]);
    assert_eq!(script.status("a", Status::Applied).running(), []);
    assert_eq!(script.steps(), (2, 2));
}

#[test]
fn what_has_run_longest_comes_first_and_a_wait_ends_with_its_turn() {
    let mut script = Script::default();
    script.phase(Phase::Planning, 1).plan("a", &[ChangeType::Create]).plan("b", &[ChangeType::Update]);
    let wait = WaitingForLimit { addr: addr("a"), pattern: "x_*".to_owned(), ..Default::default() };
    script.phase(Phase::Applying, 1).progress(Progress::WaitingForLimit(wait)).status("b", Status::Applying);
    assert_eq!(script.running(), [("c.a".to_owned(), Verb::Wait), ("c.b".to_owned(), Verb::Update)]);
    script.status("a", Status::Applying);
    assert_eq!(script.running(), [("c.b".to_owned(), Verb::Update), ("c.a".to_owned(), Verb::Create)]);
    assert_eq!(script.view.round.objects[0].wait_reason, None);
    assert_eq!(script.steps(), (0, 2));
}

#[test]
fn an_unknown_expansion_lasts_for_its_round() {
    let empty =
        || Progress::ComponentInstances(ComponentInstances { component_addr: "c".into(), ..Default::default() });
    let mut script = Script::default();
    script
        .phase(Phase::Planning, 1)
        .progress(Progress::ExpansionUnknown(ExpansionUnknown { addr: "c".into(), ..Default::default() }));
    script.progress(empty()).phase(Phase::Planning, 2).progress(empty());
    assert_eq!(script.view.earlier_rounds[0].expansions["c"].1, Expansion::Unknown(Vec::new()));
    assert_eq!(script.view.round.expansions["c"].1, Expansion::Instances(Vec::new()));
}

#[test]
fn events_in_any_order_are_accepted() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut script = Script::default();
    for _ in 0..20_000 {
        let name = ["a", "b", "a 1", "a 2"][random.usize(..4)];
        match random.u8(..40) {
            0 => script.phase([Phase::Planning, Phase::Applying][random.usize(..2)], random.u32(1..3)),
            1..8 => script.plan(name, &[ChangeType::Create, ChangeType::Delete][random.usize(..3)..]),
            _ => script.status(name, Status::try_from(random.i32(0..9)).unwrap()),
        };
        let round = &script.view.round;
        assert_eq!(round.running().len(), round.objects.iter().filter_map(Object::running).count());
    }
}

#[test]
fn numbers_in_addresses_sort_by_value() {
    let mut addresses = ["a[10]", "b", "a[2]", "a[\"x\"]", "a"];
    addresses.sort_by(|a, b| natural_order(a, b));
    assert_eq!(addresses, ["a", "a[\"x\"]", "a[2]", "a[10]", "b"]);
}
