// Package topology tests the ways to run Redis: Cluster, Sentinel, replicas, TLS and ACLs.
package topology
