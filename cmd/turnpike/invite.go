package main

type invitationCommands struct{}
