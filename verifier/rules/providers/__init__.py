"""The providers of randomness that are built in. Each is written on the public interface, `Oracle`."""
