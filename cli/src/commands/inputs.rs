//! Gathers values for the stack's variables. They travel as text, since only the declarations say how to read them.

use std::path::PathBuf;
use std::{env, fs};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use stackwire_proto::v1::input::Source;
use stackwire_proto::v1::{Assignment, File, Input};

use crate::failure::Failure;

const VAR: &str = "var";
const VAR_FILE: &str = "var-file";
const ENVIRONMENT_PREFIX: &str = "TF_VAR_";

#[derive(Clone)]
enum Given {
    Assignment(String),
    File(PathBuf),
}

/// `--var` and `--var-file` in the order given, which clap's derive would lose: a later one wins.
#[derive(Default)]
pub struct Inputs(Vec<Given>);

impl Inputs {
    pub fn read(&self) -> Result<Vec<Input>, Failure> {
        let environment = env::vars_os().filter_map(|(name, text)| {
            let name = name.to_str()?.strip_prefix(ENVIRONMENT_PREFIX)?.to_owned();
            let (is_malformed, text) = (text.to_str().is_none(), text.into_string().unwrap_or_default());
            Some(Ok::<_, Failure>(Source::Environment(Assignment { name, text, is_malformed })))
        });
        let given = self.0.iter().map(|given| match given {
            Given::Assignment(assignment) => {
                // The message does not repeat the argument, which may be a secret on its own.
                let (name, text) =
                    assignment.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
                        Failure::new("`--var` needs a name, `=` and a value")
                            .hint("for example `--var region=eu-west-1`")
                    })?;
                Ok(Source::Variable(Assignment { name: name.to_owned(), text: text.to_owned(), is_malformed: false }))
            }
            Given::File(path) => {
                let content = fs::read(path).map_err(Failure::cannot("read", path))?.into();
                Ok(Source::File(File { path: path.display().to_string(), content, ..File::default() }))
            }
        });
        environment.chain(given).map(|source| Ok(Input { source: Some(source?) })).collect()
    }
}

impl clap::Args for Inputs {
    fn augment_args(command: Command) -> Command {
        let repeated = |name| Arg::new(name).long(name).action(ArgAction::Append);
        command
            .arg(repeated(VAR).value_name("NAME=VALUE").help("Set a variable; a collection takes HCL, as in 'a=[1,2]'"))
            .arg(
                repeated(VAR_FILE)
                    .value_name("FILE")
                    .value_parser(value_parser!(PathBuf))
                    .help("Set variables from an HCL file, or from JSON if its name ends in .json"),
            )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inputs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let assignments = matches.get_many::<String>(VAR).into_iter().flatten().cloned().map(Given::Assignment);
        let files = matches.get_many::<PathBuf>(VAR_FILE).into_iter().flatten().cloned().map(Given::File);
        let mut given: Vec<_> = positions(VAR).zip(assignments).chain(positions(VAR_FILE).zip(files)).collect();
        given.sort_by_key(|(position, _)| *position);
        Ok(Self(given.into_iter().map(|(_, given)| given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
