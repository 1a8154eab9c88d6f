// The library needs this loaded first.
import "reflect-metadata";

export * from "@peculiar/x509";
