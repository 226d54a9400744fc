# `.ci/checks/protobuf` runs `buf lint`, and `buf breaking` against the last release.
# The files under plugins/ describe go-plugin's and the providers' protocols, which are not ours to change.
version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except:
    # These names are released, and follow Terraform's naming or Google's AIPs.
    - ENUM_VALUE_PREFIX
    - RPC_RESPONSE_STANDARD_NAME
    - SERVICE_SUFFIX
  ignore_only:
    # Terraform's own packages and naming, and our internal ones.
    DIRECTORY_SAME_PACKAGE: [proto/raw, proto/terraform1]
    ENUM_ZERO_VALUE_SUFFIX: [proto/raw, proto/terraform1]
    PACKAGE_DIRECTORY_MATCH: [proto/raw, proto/terraform1]
    PACKAGE_VERSION_SUFFIX: [proto/raw, proto/stackwire/workers, proto/terraform1]
    RPC_REQUEST_STANDARD_NAME: [proto/stackwire/workers, proto/terraform1]
    # As in the AIPs, several calls answer with the run itself.
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/stackwire]
breaking:
  use: [FILE]
  # The last release had none of these options.
  except:
    - FILE_SAME_CSHARP_NAMESPACE
    - FILE_SAME_GO_PACKAGE
    - FILE_SAME_JAVA_MULTIPLE_FILES
    - FILE_SAME_JAVA_OUTER_CLASSNAME
    - FILE_SAME_JAVA_PACKAGE
