//! `provisioner` and `connection` blocks.

use stackwire_hcl::diagnostic::{Diagnostics, did_you_mean};
use stackwire_hcl::syntax::{Block, BodySchema, Content};

use super::{refuse_reserved_blocks, with_escaped};
use crate::decode::{self, Report, Schema, optional};
use crate::module::{Connection, Provisioner, ProvisionerKind, Provisioning};

/// Adds the block types that [`decode()`] reads.
pub(super) fn with_blocks(schema: BodySchema) -> BodySchema {
    schema.block("connection", &[]).block("provisioner", &["type"])
}

pub(super) fn decode(content: &Content, diagnostics: &mut Diagnostics) -> Provisioning {
    Provisioning {
        connection: connection(content, diagnostics),
        provisioners: content.blocks_of("provisioner").filter_map(|block| provisioner(block, diagnostics)).collect(),
    }
}

fn connection(content: &Content, diagnostics: &mut Diagnostics) -> Option<Connection> {
    let block = decode::only_block(content, "connection", diagnostics)?;
    Some(Connection { config: block.body.clone(), span: block.header_span.clone() })
}

fn provisioner(block: &Block, diagnostics: &mut Diagnostics) -> Option<Provisioner> {
    const KINDS: [ProvisionerKind; 3] =
        [ProvisionerKind::File, ProvisionerKind::LocalExec, ProvisionerKind::RemoteExec];
    static PROVISIONER: Schema = Schema::new(|| {
        optional(&["when", "on_failure"]).block("connection", &[]).block("lifecycle", &[]).block("_", &[])
    });
    let name = &*block.labels[0].text;
    let Some(kind) = KINDS.into_iter().find(|kind| kind.name() == name) else {
        let hint = did_you_mean(name, KINDS.map(ProvisionerKind::name));
        let detail = format!("There is no `{name}` provisioner, only `file`, `local-exec` and `remote-exec`.{hint}");
        diagnostics.error(&block.labels[0].span, "Unsupported provisioner", detail);
        return None;
    };
    let (content, rest) = block.body.partial_content(&PROVISIONER, diagnostics);
    refuse_reserved_blocks(&content, &["lifecycle"], diagnostics);
    let mut choice = |name, no, yes| {
        let expr = decode::unquoted(content.expr(name)?, diagnostics);
        decode::keyword(&expr, &[(no, false), (yes, true)], diagnostics)
    };
    Some(Provisioner {
        kind,
        on_destroy: choice("when", "create", "destroy").unwrap_or(false),
        continues_on_failure: choice("on_failure", "fail", "continue").unwrap_or(false),
        config: with_escaped(rest, &content, diagnostics),
        connection: connection(&content, diagnostics),
        span: block.header_span.clone(),
    })
}
