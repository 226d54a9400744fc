version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/stackwire]
plugins:
  - local: protoc-gen-es
    out: gen
    include_imports: true
    opt: [target=js+dts, import_extension=js]
