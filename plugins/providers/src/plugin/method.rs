//! The methods of the provider service, by their names in each protocol.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    V5,
    V6,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Method {
    /// As protocol 6 has it.
    pub name: &'static str,
    v5_path: &'static str,
    v6_path: &'static str,
}

macro_rules! method {
    ($name:literal) => {
        method!($name, v5 = $name)
    };
    ($name:literal, v5 = $v5:literal) => {
        Method {
            name: $name,
            v5_path: concat!("/tfplugin5.Provider/", $v5),
            v6_path: concat!("/tfplugin6.Provider/", $name),
        }
    };
}

impl Method {
    pub const GET_SCHEMA: Self = method!("GetProviderSchema", v5 = "GetSchema");
    pub const GET_IDENTITY_SCHEMAS: Self = method!("GetResourceIdentitySchemas");
    pub const VALIDATE_PROVIDER: Self = method!("ValidateProviderConfig", v5 = "PrepareProviderConfig");
    pub const VALIDATE_RESOURCE: Self = method!("ValidateResourceConfig", v5 = "ValidateResourceTypeConfig");
    pub const VALIDATE_DATA: Self = method!("ValidateDataResourceConfig", v5 = "ValidateDataSourceConfig");
    pub const VALIDATE_EPHEMERAL: Self = method!("ValidateEphemeralResourceConfig");
    pub const VALIDATE_ACTION: Self = method!("ValidateActionConfig");
    pub const CONFIGURE: Self = method!("ConfigureProvider", v5 = "Configure");
    pub const STOP: Self = method!("StopProvider", v5 = "Stop");
    pub const UPGRADE_STATE: Self = method!("UpgradeResourceState");
    pub const UPGRADE_IDENTITY: Self = method!("UpgradeResourceIdentity");
    pub const READ: Self = method!("ReadResource");
    pub const PLAN: Self = method!("PlanResourceChange");
    pub const APPLY: Self = method!("ApplyResourceChange");
    pub const IMPORT: Self = method!("ImportResourceState");
    pub const MOVE: Self = method!("MoveResourceState");
    pub const READ_DATA: Self = method!("ReadDataSource");
    pub const OPEN: Self = method!("OpenEphemeralResource");
    pub const RENEW: Self = method!("RenewEphemeralResource");
    pub const CLOSE: Self = method!("CloseEphemeralResource");
    pub const PLAN_ACTION: Self = method!("PlanAction");
    pub const INVOKE_ACTION: Self = method!("InvokeAction");
    pub const CALL_FUNCTION: Self = method!("CallFunction");

    pub fn path(self, protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::V5 => self.v5_path,
            Protocol::V6 => self.v6_path,
        }
    }
}
