(** The advice as theorems. A floor for a finite controller shows that memory is enough. The
    ceiling of Ceiling.v, with a floor on the optimum, shows that it is not. *)

From Coq Require Import Lqa.
From AbselVerify Require Export Ceiling.

Section Controller.
Context {X U Y A : Type} `{Key U} `{Key A} (M : mdp X A) (view : X -> Y) (hide : X -> U).
Variables (K : hidden U Y A) (discount : Qc) (horizon : option nat).

(** Each abstract state moves the controller to its [next] node, which [plays] an action. Before
    the first it is in node 0. *)
Variables (next : N -> Y -> N) (plays : N -> A).

Fixpoint node_after (h : list (Y * A)) (y : Y) : N :=
  next (match h with [] => 0%N | (y', _) :: h' => node_after h' y' end) y.

Definition controller h y := surely (plays (node_after h y)).

(** With its node in the state, the controller needs no memory. *)
Definition with_nodes : mdp (N * X) A :=
  let enter k x := (next k (view x), x) in {|
  start := push (enter 0%N) (start M);
  offers s := offers M (snd s);
  step s a := push (observe (enter (fst s))) (step M (snd s) a) |}.

Definition hidden_with_nodes : mdp (N * U) A :=
  let enter k o := (next k (fst o), snd o) in {|
  start := push (enter 0%N) (first K);
  offers s := offered K (snd s);
  step s a := push (observe (enter (fst s))) (onward K (snd s) a) |}.

Definition check_controller margin layers patience low :=
  is_discount discount && check_floor hidden_with_nodes discount horizon fst
    (fun _ k => surely (plays k)) margin layers patience low.

Let by_node : @agent (N * X) A := fun _ s => surely (plays (fst s)).

Lemma nodes_remember n : forall past past' x,
  let s := (node_after (recalled view past) (view x), x) in
  earned with_nodes discount by_node n past' s
    = earned M discount (with_memory view controller) n past x /\
  (legal with_nodes by_node n past' s -> legal M (with_memory view controller) n past x).
Proof.
  induction n as [|n IH]; intros past past' x s; [easy|]. split.
  - apply E_ext. intros a. unfold backup. cbn [step with_nodes]. rewrite E_push. apply E_ext.
    intros [r [x'|]]; [|easy]. cbn [observe fst snd option_map]. do 2 f_equal.
    apply (IH ((x, a, r) :: past)).
  - intros [Hlaw Hall]. split; [easy|]. intros a [Ha Hlater]%Hall. split; [easy|]. intros r x' Hx'.
    eapply (IH ((x, a, r) :: past)), Hlater. exact (possible_pushed (observe _) _ _ Hx').
Qed.

Theorem check_controller_sound :
  valid M -> hides M view hide K -> forall margin layers patience low,
  check_controller margin layers patience low = true ->
  earns_at_least M discount horizon (with_memory view controller) low.
Proof.
  intros [Hstart Hstep] Hhides margin layers patience low [Hdiscount%is_discount_sound
    Hcheck]%andb_prop.
  apply (check_floor_sound with_nodes _ (fun s => (fst s, hide (snd s)))) with (pi := by_node)
    in Hcheck; try easy.
  - revert Hcheck. apply in_the_end_weaken. intros n [Hlawful Hlow]. split.
    + intros x Hx. apply (nodes_remember n [] []), Hlawful.
      exact (possible_pushed (fun x => (_, x)) _ _ Hx).
    + unfold return_of in *. cbn [start with_nodes] in Hlow. rewrite E_push in Hlow.
      erewrite E_ext; [exact Hlow|]. intros x. symmetry. apply (nodes_remember n [] []).
  - split; intros; apply push_is_law; auto.
  - split; cbn [start offers step with_nodes hidden_with_nodes fst snd]; intros; rewrite ?E_push.
    + now rewrite <- (hides_start _ _ _ _ Hhides).
    + apply Hhides.
    + rewrite <- (hides_step _ _ _ _ Hhides). apply E_ext. now intros [r [x'|]].
Qed.
End Controller.

(** A controller as a table: for each node its action, and its next node by abstract state. *)
Section Table.
Context {Y A : Type} `{Key Y} (default : A) (nodes : list (N * (A * list (Y * N)))).

Definition next_in : N -> Y -> N :=
  let t := indexed nodes in fun k => lookup 0%N (snd (search_or (default, []) t k)).
Definition plays_in : N -> A := let t :=
  indexed nodes in fun k => fst (search_or (default, []) t k).
End Table.

Theorem add_memory_sound {X A Y} `{Key A} (M : mdp X A) discount horizon (view : X -> Y) policy
    low high most :
  earns_at_least M discount horizon (with_memory view policy) low ->
  optimum_at_most M discount horizon high -> check_loss low high most = true ->
  with_memory_loses_at_most M discount horizon view most.
Proof. exists policy. eauto using check_loss_sound. Qed.

(** The optimum is between [low] and [high], and no agent with memory earns over [most]. *)
Definition check_gap (low high most : Qc) (least : limit) :=
  match least with Amount _ => true | Share q => at_least q 0 end
  && is_positive (low - most - allowed least low) && is_positive (low - most - allowed least high).

Theorem add_feature_sound {X A Y} `{Key A} (M : mdp X A) discount horizon (view : X -> Y) best
    low high most least :
  earns_at_least M discount horizon best low -> optimum_at_most M discount horizon high ->
  memory_at_most M discount horizon view most -> check_gap low high most least = true ->
  with_memory_loses_more_than M discount horizon view least.
Proof.
  intros Hlow Hhigh Hmost [[Hq Hat_low%is_positive_sound]%andb_prop
    Hat_high%is_positive_sound]%andb_prop.
  exists best. generalize (in_the_end_both _ _ _ Hlow (in_the_end_both _ _ _ Hhigh Hmost)).
  apply in_the_end_weaken. clear Hlow Hhigh Hmost. intros n ([Hbest Hlow] & Hhigh & Hmost).
  split; [easy|]. intros policy Hown%Hmost. specialize (Hhigh best Hbest). clear Hmost Hbest.
  destruct least as [q|q]; cbn [allowed] in *; [as_rationals; lra|].
  apply at_least_sound in Hq. unfold magnitude in *.
  revert Hlow Hhigh Hown. generalize (return_of M discount best n) as v.
  generalize (return_of M discount (with_memory view policy) n) as own. intros own v **.
  destruct (Qclt_le_dec v 0); [clear Hat_high; destruct (Qclt_le_dec low 0)
    | clear Hat_low; destruct (Qclt_le_dec high 0)]; as_rationals; nra.
Qed.
