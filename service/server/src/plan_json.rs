//! Gives policies a plan as `terraform-json`.

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use stackwire_proto::v1::{ReadStateRequest, RunStatus, WatchRunResponse};
use stackwire_runs::{Error, Service};
use stackwire_view::{RunView, terraform_json};
use tokio::task::spawn_blocking;

pub(crate) fn plan_as_json(
    service: Service,
    run: String,
    status: RunStatus,
) -> BoxFuture<'static, Result<String, String>> {
    let describe = async move {
        let mut view = RunView::with_unchanged_objects();
        let mut fold = |page: &WatchRunResponse| {
            page.events().try_for_each(|event| event.map(|event| _ = view.fold(&event))).map(|()| false)
        };
        let run = service.read_plan(&run, false, &mut fold).await?;
        let mut stored = Vec::new();
        if status.unchanged_count > 0 {
            let (stack, deployment, version) = (run.stack, run.deployment, status.state_version);
            let request = ReadStateRequest { stack, deployment, version, include_values: true, ..Default::default() };
            stored = service.read_state(request).await?.map_ok(|part| part.objects).try_concat().await?;
        }
        Ok::<_, Error>(spawn_blocking(move || terraform_json(&view.round, &status, &stored, false)).await?)
    };
    describe.map(|json| json.map_err(|error| error.to_string())?.map_err(|error| error.to_string())).boxed()
}
