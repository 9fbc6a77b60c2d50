import { InvalidArgumentError, Option } from "commander";

/** An empty value is most often a shell variable that was not set. */
export const textFlag = (flags: string, about: string): Option =>
  new Option(flags, about).argParser((value) => {
    if (value === "") throw new InvalidArgumentError("It must not be empty.");
    return value;
  });

export const countFlag = (flags: string, about: string, min = 0, max = 2 ** 32 - 1): Option =>
  new Option(flags, about).argParser((value) => {
    if (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  });

export const DATA_DIR = ".runnel";
