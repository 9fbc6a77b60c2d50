import { InvalidArgumentError, Option } from "commander";

export const DATA_DIR = ".runnel";

/** An empty value is most often a shell variable that was not set. */
export const textFlag = (flags: string, about: string): Option =>
  new Option(flags, about).argParser((value) => {
    if (value === "") throw new InvalidArgumentError("It must not be empty.");
    return value;
  });

export const countFlag = (flags: string, about: string, min = 0, max = 2 ** 32 - 1): Option =>
  new Option(flags, about).argParser((value) => {
    if (/^-?\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  });

export const secondsFlag = (flags: string, about: string): Option =>
  new Option(flags, about).argParser((value) => {
    if (/^\d*\.?\d+$/.test(value)) return Number(value);
    throw new InvalidArgumentError("It must be a number of seconds, such as 30 or 0.5.");
  });

export const listFlag = (flags: string, about: string, choices: string[]): Option =>
  new Option(flags, `${about}: ${choices.join(",")}`).argParser((value, earlier: string[] = []) => {
    const items = value.split(",").map((item) => item.trim());
    if (items.every((item) => choices.includes(item))) return [...earlier, ...items];
    throw new InvalidArgumentError(`It must be one or more of ${choices.join(",")}.`);
  });

export const labelFlag = (about: string): Option =>
  new Option("--label <name=value>", `${about}; may be repeated`).argParser((pair, earlier: object = {}) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw new InvalidArgumentError("It must be name=value.");
    return { ...earlier, [name]: value };
  });
