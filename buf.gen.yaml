version: v2
plugins:
  - local: [node, node_modules/ts-proto/protoc-gen-ts_proto]
    out: gen
    strategy: all
    opt:
      - esModuleInterop=true
      - importSuffix=.js
      - outputServices=generic-definitions
      - outputJsonMethods=false
      - outputDefaultValues=false
      - useExactTypes=false
      - exportCommonSymbols=false
      - oneof=unions-value
      - useDate=string
      - stringEnums=true
      - enumsAsLiterals=true
      - removeEnumPrefix=true
      - unrecognizedEnumName=UNRECOGNIZED
      - annotateFilesWithVersion=false
