import { BinaryReader } from "@bufbuild/protobuf/wire";
import { ReflectionService } from "@grpc/reflection";
import { DESCRIPTORS } from "../../gen/descriptors.js";
import type { RpcServer } from "./server.js";

/** Lets tools such as grpcurl call the named public services with no proto files. */
export function addReflection(server: RpcServer, services: string[]): void {
  // A FileDescriptorSet is one repeated field, whose entries the library wants apart.
  const fileDescriptorProtos: Buffer[] = [];
  for (const reader = new BinaryReader(Buffer.from(DESCRIPTORS, "base64")); reader.pos < reader.len;) {
    reader.tag();
    fileDescriptorProtos.push(Buffer.from(reader.bytes()));
  }
  const files = { format: "Protocol Buffer 3 DescriptorProto", type: {}, fileDescriptorProtos };
  new ReflectionService({ files } as never, { services }).addToServer(server.grpc);
}
