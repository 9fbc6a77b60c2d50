import type { LogServiceDefinition } from "../../gen/runnel/internal/v1/log.js";
import type { ProjectionsServiceDefinition } from "../../gen/runnel/internal/v1/projections.js";
import type { SchedulerServiceDefinition } from "../../gen/runnel/internal/v1/scheduler.js";
import type { RunnelServiceDefinition } from "../../gen/runnel/v1/runnel.js";
import type { Service } from "./service.js";

export type GatewayService = Service<RunnelServiceDefinition>;
export type LogService = Service<LogServiceDefinition>;
export type SchedulerService = Service<SchedulerServiceDefinition>;
export type ProjectionsService = Service<ProjectionsServiceDefinition>;
