//! `stackwire rpcapi`: stands in for `terraform rpcapi`.

use std::error::Error;
use std::process::ExitCode;

use crate::signals;

pub async fn run() -> ExitCode {
    match serve().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

async fn serve() -> Result<(), Box<dyn Error>> {
    Ok(stackwire_rpcapi::terraform1::serve(signals::stop_on_signal()?).await?)
}
